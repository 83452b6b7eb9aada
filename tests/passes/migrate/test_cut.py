"""The minimum vertex cut, against trying every set of vertices."""

import math
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from arrc.passes.migrate.cut import minimum_cut

VERTICES = range(8)
vertices = st.sampled_from(VERTICES)
graphs = st.tuples(
    st.lists(st.tuples(vertices, vertices), max_size=18),
    st.sets(vertices, min_size=1, max_size=4),
    st.sets(vertices, max_size=4),
)


def reached(edges, sources, removed):
    found = set(sources) - removed
    while more := {b for a, b in edges if a in found} - found - removed:
        found |= more
    return found


def all_cuts(edges, sources, sinks):
    subsets = (set(each) for size in range(9) for each in combinations(VERTICES, size))
    return [removed for removed in subsets if not reached(edges, sources, removed) & sinks]


@settings(max_examples=150, deadline=None)
@given(graphs, st.just([1] * 8) | st.lists(st.integers(1, 5), min_size=8, max_size=8))
def test_cut_is_the_cheapest_and_of_those_the_nearest(graph, costs):
    edges, sources, sinks = graph
    cut = minimum_cut(edges, dict.fromkeys(sources, math.inf), sinks, dict(enumerate(costs)))

    def cost(removed):
        return sum(costs[vertex] for vertex in removed)

    cuts = all_cuts(edges, sources, sinks)
    assert cut.on in cuts
    assert cost(cut.on) == min(map(cost, cuts))
    assert cut.before == reached(edges, sources, cut.on)
    for other in cuts:
        if cost(other) == cost(cut.on):
            assert cut.before <= reached(edges, sources, other)


def test_a_source_is_switched_off_if_that_is_no_dearer():
    edges, costs = [("branch", "result")], {"result": 2}
    assert minimum_cut(edges, {"branch": 2}, {"result"}, costs).before == set()
    assert minimum_cut(edges, {"branch": 3}, {"result"}, costs).before == {"branch"}
