"""From a data frame and a syntax tree to numeric columns, coded as R codes them."""
