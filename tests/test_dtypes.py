"""A value is one level, or one number, whichever dtype and table library hold it."""

import datetime
from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from support import planted_fit

import bayesreg as br
from bayesreg.design.levels import match_levels
from bayesreg.specification.building import specify

pytestmark = pytest.mark.usefixtures("no_sampling")

Y = [0.3, 1.9, -0.4, 2.2, 0.8, 1.1]
DATES = [datetime.date(2024, 3, 30), datetime.date(2024, 4, 1)] * 3
INSTANTS = pd.Series(pd.to_datetime(["2024-03-30 00:00", "2024-04-01 10:30"] * 3))
ZONED = INSTANTS.dt.tz_localize("Europe/Berlin")  # on both sides of a change of offset
DURATIONS = [datetime.timedelta(hours=-2), datetime.timedelta(days=1, minutes=5)] * 3
COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


def build_variants(values):
    """Return `values` in each container that holds them without conversion."""
    return [
        values,
        pd.Series(values, dtype=object),
        pd.Categorical(values),
        pl.Series(values),
        pa.array(values),
        pa.array(values).dictionary_encode(),
        pd.arrays.ArrowExtensionArray(pa.array(values)),
    ]


# Each list holds the same two alternating values, in ascending order.
VARIANTS = {
    "integer": [
        *build_variants([100_000, 200_000] * 3),
        *build_variants([1e5, 2e5] * 3),
        pd.array([100_000, 200_000] * 3, "Int32"),
        [Decimal("100000.00"), Decimal("2E+5")] * 3,
    ],
    "fraction": [
        *build_variants([0.1, 1.5] * 3),
        *build_variants([Decimal("0.10"), Decimal("1.50")] * 3),
        np.float32([0.1, 1.5] * 3),
        np.float32([0.1, 1.5] * 3).astype(float),
        pd.array([0.1, 1.5] * 3, "Float32"),
        pd.Categorical(np.float32([0.1, 1.5] * 3)),
        pl.Series([0.1, 1.5] * 3, dtype=pl.Float32),
        pd.array([0.1, 1.5] * 3, "float32[pyarrow]"),
    ],
    "boolean": [*build_variants([False, True] * 3), pd.array([False, True] * 3), [0, 1] * 3],
    "date": [
        *build_variants(DATES),
        pd.to_datetime(DATES),
        pd.Categorical(pd.to_datetime(DATES)),
        pd.to_datetime(DATES).to_period("D"),
        np.array(DATES, "datetime64[D]"),
        list(map(str, DATES)),
        [*DATES[:3], *map(pd.Timestamp, DATES[3:])],
    ],
    "datetime": [
        *build_variants(list(INSTANTS.dt.to_pydatetime())),
        INSTANTS.dt.as_unit("ns"),
        [time.isoformat() for time in INSTANTS],
        ZONED,
    ],
    "zoned": [ZONED, ZONED.dt.tz_convert("UTC"), pl.from_pandas(ZONED), pa.array(ZONED)],
    "duration": [*build_variants(DURATIONS), np.array(DURATIONS, "timedelta64[s]")],
    "text": [
        *build_variants([COMPOSED, "tea"] * 3),
        *build_variants([DECOMPOSED, "tea"] * 3),
        *build_variants([COMPOSED, "tea", DECOMPOSED, "tea", DECOMPOSED, "tea"]),
        np.array([DECOMPOSED, "tea"] * 3),
        pl.Series([DECOMPOSED, "tea"] * 3, dtype=pl.Categorical),
        pl.Series([DECOMPOSED, "tea"] * 3, dtype=pl.Enum([DECOMPOSED, "tea"])),
    ],
}


def build_fit(formula, data, family=None):
    """Return a fit whose parameters are 1, 2, 3 and so on."""
    model, _ = specify(formula, data, family)
    labels = [label for variable in model.variables for label in variable.labels]
    return planted_fit(formula, data, family, {x: j + 1.0 for j, x in enumerate(labels)})


def predict(fit, newdata=None):
    return br.posterior_epred(fit, newdata)[0]


@pytest.mark.parametrize("kind", VARIANTS)
@pytest.mark.parametrize("term", ["factor(g)", "(1 | g)", "(1 | g:h)"])
def test_new_data_in_any_dtype_match_the_fitted_levels(kind, term):
    variants, other = VARIANTS[kind], list("aabbcc")
    for training in (variants[0], variants[2], variants[-2], variants[-1]):
        fit = build_fit(f"y ~ {term}", {"y": Y, "g": training, "h": other})
        expected = predict(fit)
        assert len(set(expected)) == (6 if "h" in term else 2)
        for values in variants:
            assert_array_equal(predict(fit, {"g": values, "h": other}), expected)


@pytest.mark.parametrize("kind", VARIANTS)
def test_members_in_two_dtypes_share_their_levels(kind):
    first, *others = VARIANTS[kind]
    for values in others:
        (group,) = specify("y ~ (1 | mm(g, h))", {"y": Y, "g": first, "h": values})[0].groups
        assert len(group.levels) == 2


@pytest.mark.parametrize("kind", VARIANTS)
def test_columns_in_two_dtypes_compare_equal(kind):
    first, *others = VARIANTS[kind]
    for values in others:
        data = {"g": first, "h": values}
        assert (
            br.model_matrix("~ 0 + as.numeric(factor(g) == factor(h))", data).eq(1).all(axis=None)
        )


@pytest.mark.parametrize("kind", VARIANTS)
def test_a_covariance_matrix_is_indexed_by_value(kind):
    variants = VARIANTS[kind]
    for values in (x for x in variants if isinstance(x, list | np.ndarray | pd.Categorical)):
        index = pd.Index(values[:2])[::-1]
        data2 = {"A": pd.DataFrame([[4, 0.5], [0.5, 1]], index, index)}
        model, _ = specify("y ~ (1 | gr(g, cov = A))", {"y": Y, "g": variants[0]}, data2=data2)
        assert model.groups[0].covariance.matrix == ((1, 0.5), (0.5, 4))


def test_a_covariance_matrix_without_an_index_is_labelled_by_its_columns():
    data2 = {"A": pl.DataFrame({"b": [4.0, 0.5], "a": [0.5, 1]})}
    model, _ = specify("y ~ (1 | gr(g, cov = A))", {"y": Y, "g": ["a", "b"] * 3}, data2=data2)
    assert model.groups[0].covariance.matrix == ((1, 0.5), (0.5, 4))


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("integer", "100000", "2e5"),
        ("fraction", "0.1", "1.5"),
        ("boolean", "FALSE", "TRUE"),
        ("date", '"2024-03-30"', '"2024-04-01"'),
        ("text", f'"{DECOMPOSED}"', '"tea"'),
    ],
)
def test_constants_in_a_formula_match_by_value(kind, first, second):
    terms = f"factor(g, levels = c({second}, {first})) + I(factor(g) %in% c({first}))"
    for values in VARIANTS[kind]:
        matrix = br.model_matrix(f"~ {terms} + I(factor(g) == {first})", {"g": values})
        assert_array_equal(matrix, [[1, 1, 1, 1], [1, 0, 0, 0]] * 3)


def test_a_float32_decimal_equals_the_constant_that_prints_like_it():
    data = {"dose": np.float32([0.1, 0.2, 0.3])}
    matrix = br.model_matrix("~ I(dose <= 0.2) + factor(dose)", data)
    assert list(matrix)[2:] == ["factordose0.2", "factordose0.3"]
    assert matrix.iloc[:, 1].tolist() == [1, 1, 0]


def test_continuous_float32_values_are_widened_exactly():
    x = np.random.default_rng(0).normal(size=500).astype(np.float32)
    assert_array_equal(br.model_matrix("~ x", {"x": x}).x, x.astype(float))


@pytest.mark.parametrize("kind", ["boolean", "fraction"])
def test_a_plain_predictor_takes_new_data_in_any_dtype(kind):
    fit = build_fit("y ~ g", {"y": Y, "g": VARIANTS[kind][0]})
    for values in VARIANTS[kind]:
        assert_allclose(predict(fit, {"g": values}), predict(fit), rtol=1e-7)


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["007", "1.0"], ["7", "1", "a"]),
        (["1.1"], ["1.10", "1.2"]),
        (["9007199254740993"], ["9007199254740992"]),
        (["123456790"], ["123456792"]),
        (["2024-01-01 00:00:01"], ["2024-01-01"]),
        (["2024-01-01 10:00:00+01:00"], ["2024-01-01 10:00:00+00:00"]),
    ],
)
def test_different_values_stay_different_levels(labels, levels):
    assert set(match_levels(labels, levels)) == {-1}


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("date", ["2024-03-30 00:00:00", "2024-04-01 00:00:00"]),
        ("duration", ["-1 day, 22:00:00", "1 day, 0:05:00"]),
        ("fraction", ["0.100000001490116", "1.5"]),
        ("text", [DECOMPOSED, "tea"]),
    ],
)
def test_labels_of_earlier_releases_match_their_rows_and_new_data(kind, labels):
    fit = build_fit("y ~ (1 | g)", {"y": Y, "g": ["a", "b"] * 3})
    terms = (*fit.model.terms[:-1], replace(fit.model.groups[0], levels=tuple(labels)))
    fields = fit.__getstate__() | {"rows": fit.rows.assign(g=labels * 3)}
    earlier = br.Fit(**fields | {"model": replace(fit.model, terms=terms)})
    for newdata in (None, *({"g": values} for values in VARIANTS[kind])):
        assert_array_equal(predict(earlier, newdata), predict(fit))


@pytest.mark.parametrize("kind", ["date", "datetime", "zoned", "duration"])
def test_times_survive_saving(kind, tmp_path):
    fit = build_fit("y ~ as.numeric(g) + (1 | g)", {"y": Y, "g": VARIANTS[kind][0]})
    fit.save(tmp_path / "fit")
    loaded = br.load(tmp_path / "fit")
    assert_frame_equal(loaded.data, fit.data)
    for values in VARIANTS[kind]:
        assert_array_equal(predict(loaded, {"g": values}), predict(fit))


@pytest.mark.parametrize(
    ("term", "values", "expected"),
    [
        ("as.numeric(t)", DATES, [19812, 19814]),
        ("as.numeric(t)", pl.Series(DATES), [19812, 19814]),
        ("as.numeric(t)", np.array(DATES, "datetime64[D]"), [19812, 19814]),
        ("as.numeric(t)", INSTANTS, [1711756800, 1711967400]),
        ("as.numeric(t)", ZONED, [1711753200, 1711960200]),
        ("as.numeric(t)", DURATIONS, [-7200, 86700]),
        ("as.numeric(as.Date(t))", INSTANTS, [19812, 19814]),
        ('as.numeric(t - as.Date("2024-03-01"))', DATES, [29, 31]),
        ("I(t - min(t))", DATES, [0, 2]),
        ("scale(t, 19812, 2)", DATES, [0, 1]),
        ('as.numeric(t >= "2024-04-01")', DATES, [0, 1]),
        ('as.numeric(t < "2024-04-01 10:00")', ZONED, [1, 0]),
        ('as.numeric(t %in% c("2024-03-30", "2024-03-31"))', INSTANTS, [1, 0]),
    ],
)
def test_times_give_the_numbers_of_r(term, values, expected):
    assert br.model_matrix(f"~ 0 + {term}", {"t": values}).iloc[:, 0].tolist() == expected * 3


def test_a_missing_date_drops_its_row():
    for convert in (list, pl.Series, pa.array, pd.to_datetime):
        with pytest.warns(br.DataWarning, match="Dropped 1 of 7"):
            matrix = br.model_matrix("~ factor(t) + as.numeric(t)", {"t": convert([None, *DATES])})
        assert list(matrix)[1] == "factort2024M04M01"
        assert matrix.iloc[:, 1].tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [(DATES, [19812], "must hold dates"), (DATES, DURATIONS, "dates"), (Y, DATES, "as numbers")],
)
def test_new_data_of_another_quantity_are_refused(training, new, message):
    with pytest.raises(br.DataError, match=message):
        predict(build_fit("y ~ as.numeric(t)", {"y": Y, "t": training}), {"t": new})


def test_long_identifiers_stay_distinct_beside_a_missing_one():
    values = [2**60, 2**60 + 1, None]
    for column in (values, pd.array(values, "int64[pyarrow]"), pa.array(values), pl.Series(values)):
        with pytest.warns(br.DataWarning, match="Dropped 1"):
            model, _ = specify("y ~ (1 | g)", {"y": Y[:3], "g": column})
        assert model.groups[0].levels == tuple(map(str, values[:2]))


def build_dictionary(chunks, ordered=False):
    arrays = [pa.DictionaryArray.from_arrays(*chunk, ordered=ordered) for chunk in chunks]
    return pa.table({"g": pa.chunked_array(arrays)})


@pytest.mark.parametrize("is_pandas", [False, True])
def test_a_chunked_dictionary_keeps_its_levels_and_order(is_pandas):
    table = build_dictionary([([0, 1], ["z", "a"]), ([2, 1, 0], ["z", "m", "a"])], ordered=True)
    data = table.to_pandas(types_mapper=pd.ArrowDtype) if is_pandas else table
    model, rows = specify("g ~ 1", data, "cumulative")
    assert model.response.categories == ("z", "m", "a")
    assert model.observed(rows)["y"].tolist() == [0, 2, 2, 1, 0]


@pytest.mark.parametrize("values", [[True, False, False], [1, 0, 0]])
def test_a_binary_response_whose_second_level_is_false_warns(values):
    with pytest.warns(br.DataWarning, match="probability of (FALSE|0)"):
        specify("y ~ 1", {"y": pa.array(values).dictionary_encode()}, "bernoulli")
    specify("y ~ 1", {"y": pa.array(values[::-1]).dictionary_encode()}, "bernoulli")


def test_a_dictionary_may_hold_nulls_and_duplicates():
    table = build_dictionary([([0, 1, 2, 3, None], ["z", None, "a", "z"])])
    with pytest.warns(br.DataWarning, match="Dropped 2 of 5"):
        assert br.model_matrix("~ g", table).ga.tolist() == [0, 1, 0]


def test_chunks_with_contradictory_orders_are_refused():
    table = build_dictionary([([0, 1], ["a", "b"]), ([0, 1], ["b", "a"])], ordered=True)
    with pytest.raises(br.DataError, match="one order"):
        br.model_matrix("~ g", table)


@pytest.mark.parametrize(("name", "header"), list(product([COMPOSED, DECOMPOSED], repeat=2)))
def test_a_column_name_matches_in_either_normal_form(name, header):
    data = {"y": Y, f" {header}": [1, 2, 4, 3, 6, 5], "x": [1, 0, 0, 1, 1, 1]}
    assert list(br.model_matrix(f"y ~ . - {name}", data)) == ["Intercept", "x"]
    fit = build_fit(f"y ~ {name} + {header}", data)
    assert list(fit.fixef().index) == ["Intercept", COMPOSED]
    assert_array_equal(predict(fit, {DECOMPOSED: data[f" {header}"]}), predict(fit))


def test_a_name_with_spaces_selects_its_own_column():
    data = {"y ": Y, "x": np.arange(6), "x ": -np.arange(6)}
    assert_array_equal(br.model_matrix("`y ` ~ 0 + x + `x `:x", data).iloc[2], [2, -4])
    assert list(br.model_matrix("y ~ . - `x `", data)) == ["Intercept", "x"]
    with pytest.raises(br.DataError, match="more than one column"):
        br.model_matrix(f"~ {COMPOSED}", {COMPOSED: Y, DECOMPOSED: Y})


@pytest.fixture
def specified_models(monkeypatch):
    """The models that the estimators pass to `brm`, which builds a fit without sampling."""
    models = []

    def record_model(formula, data, family, *_, **__):
        models.append(specify(formula, data, family)[0])
        return build_fit(formula, data, family)

    monkeypatch.setattr("bayesreg.estimators.brm", record_model)
    return models


TABLES = {
    "pandas": lambda frame: frame,
    "arrow": pa.table,
    "arrow-backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame: pl.from_pandas(frame).cast({"g": pl.Enum(["z", "a"])}),
    "lazy": lambda frame: pl.from_pandas(frame).cast({"g": pl.Enum(["z", "a"])}).lazy(),
    "dict": lambda frame: dict(frame.items()),
    "spaced-header": lambda frame: frame.rename(columns="{} ".format),
}


@pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)
def test_an_estimator_reads_a_table_as_brm_does(convert, specified_models):
    frame = pd.DataFrame({"g": pd.Categorical(list("zzzaaa"), ["z", "a"]), "day": DATES})
    formula = "y ~ g + as.numeric(day)"
    expected = build_fit(formula, frame.assign(y=Y))
    regressor = br.BayesianRegressor(formula).fit(convert(frame), Y)
    assert specified_models[0].terms == expected.model.terms
    for table in (frame, convert(frame)):
        assert_allclose(regressor.predict(table), predict(expected))


def test_a_classifier_takes_the_declared_order_of_any_dtype(specified_models):
    y = pd.Series(pd.Categorical(list("zzzaaa"), ["z", "a"]))
    arrow_backed = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(y)))
    for classes in (y, pa.array(y), arrow_backed, pl.Series(list(y), dtype=pl.Enum(["z", "a"]))):
        classifier = br.BayesianClassifier().fit(np.array(Y)[:, None], classes)
        assert specified_models[-1].response.categories == ("z", "a")
        assert classifier.classes_.tolist() == ["a", "z"]
    classifier.fit(np.array(Y)[:, None], [COMPOSED, DECOMPOSED, "tea"] * 2)
    assert specified_models[-1].response.categories == (COMPOSED, "tea")


def test_lazy_new_data_are_refused_since_their_row_order_is_undefined():
    data = pl.DataFrame({"y": Y, "x": range(6)}).lazy()
    with pytest.raises(br.DataError, match="Collect"):
        predict(build_fit("y ~ x", data), data)
