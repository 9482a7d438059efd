from hypothesis import given
from hypothesis import strategies as st

from invariantc.solvers import Candidate, forward_selection


@given(outcomes=st.text("+-?", max_size=12), patience=st.integers(1, 3))
def test_it_keeps_the_last_accepted_fit_and_asks_for_no_more_than_it_must(outcomes, patience):
    """Accepted, rejected, or rejected where masking is possible."""
    asked = []
    candidates = (
        asked.append(rank) or Candidate(rank, sign == "+", sign == "?")
        for rank, sign in enumerate(outcomes, 1)
    )
    ends = (
        k
        for k in range(patience, len(outcomes) + 1)
        if outcomes[k - 1] == "-" and "+" not in outcomes[k - patience : k]
    )
    end = next(ends, len(outcomes))
    assert forward_selection(0, candidates, patience) == outcomes[:end].rfind("+") + 1
    assert len(asked) == end
