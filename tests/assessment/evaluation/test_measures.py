import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from assessment.evaluation.measures import (
    agreement,
    composite_scores,
    cosine,
    selectivity,
    summarise,
)
from assessment.evaluation.results import MEASURES, MeasureSummary
from assessment.statistics import spearman


def test_a_constant_embedding_earns_no_similarity():
    assert cosine(np.zeros(4), np.zeros(4)) == 0


def test_selectivity_of_known_influences():
    assert selectivity(np.ones((4, 4))) == {"targeted_change_index": 0.25, "relative_influence_ratio": 1}
    assert selectivity(np.ones((3, 3)) + 5 * np.eye(3)) == {
        "targeted_change_index": 0.75,
        "relative_influence_ratio": 6,
    }
    assert selectivity(np.zeros((3, 3))) == {}


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=30))
def test_spearman_matches_scipy_with_ties(pairs):
    first, second = np.array([(0, 1), (1, 0), *pairs]).T
    assert spearman(first, second) == pytest.approx(spearmanr(first, second).statistic)


def test_folds_without_a_value_are_left_out_of_the_mean():
    assert summarise([{"a": 1}, {"a": np.nan}, {}, {"a": 3}], "a") == MeasureSummary(
        value=2, standard_error=1
    )


def test_composites_reverse_errors_and_need_every_part():
    def errors(*values):
        found = [MeasureSummary(value=value, standard_error=None) for value in values]
        return dict.fromkeys(MEASURES) | dict(
            zip(("rmse_in_context", "rmse_out_of_context"), found, strict=False)
        )

    summed = composite_scores({"ae": errors(1, 5), "paper": errors(3, 6), "simclr": errors(2)})
    assert [own["predictive_utility"] for own in summed.values()] == [2, 0, None]


def test_the_bootstrap_is_paired_so_equal_methods_differ_by_nothing():
    rng = np.random.default_rng(0)
    ratings = {f"sim-{index}": float(index) for index in range(20)}
    noisy = {name: rating + 6 * rng.normal() for name, rating in ratings.items()}
    same, better = (agreement([run], noisy, ratings) for run in (noisy, ratings))
    assert same.spearman.low < same.spearman.value < same.spearman.high
    assert (same.over_median_performance.low, same.over_median_performance.high) == (0, 0)
    assert better.over_median_performance.low > 0
