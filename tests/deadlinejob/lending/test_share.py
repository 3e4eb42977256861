"""The steps of a loan, and who is saved when not all can be."""

from dataclasses import replace

from kubepace.api.deadlinejob.status import Loan
from kubepace.deadlinejob.lending.policy.lend import divide
from tests.deadlinejob.lending.claims import (
    NOW,
    ahead,
    behind,
    claim,
    gave,
    parties,
    sizes,
    told,
    waiting,
)

LENDER = ahead("lender", 2, keep=1)
ASKED = Loan(own=1, asked=1.5, asked_at=NOW - 3)
AGREED = ASKED.model_copy(update={"leaves": {"lender": 1.7}, "parties": parties(lender=None)})
LENT = Loan(own=2, parties=parties(late=0.5))
JUST_LENT = Loan(own=2, parties=gave(0.3, "late", ASKED.asked_at))
BORROWED = Loan(own=1, parties=parties(lender=None))


def test_the_raise_is_sized_to_what_is_free_and_what_can_be_lent():
    late = behind("late", 1, least=1.5, want=4, **waiting(8, fits=1.2))
    assert sizes(late, LENDER) == {"late": 1 + 0.2 + 0.9}


def test_no_loan_is_made_that_would_not_save_the_borrower():
    assert sizes(behind("late", 1, least=2.5), LENDER) == {}


def test_what_is_free_is_taken_without_a_loan():
    assert sizes(behind("late", 1, least=1.5, **waiting(3, fits=1.6)), LENDER) == {}


def test_the_lender_shrinks_only_once_the_raise_waits_and_only_by_what_is_missing():
    sent = behind("late", 1, least=1.5, requested=1.5, loan=ASKED)
    assert sizes(sent, LENDER) == {"late": 1.5}
    deferred = replace(sent, **waiting(1.5, fits=1.2))
    borrowed = told(deferred, LENDER)["late"]
    assert borrowed.loan == AGREED
    assert borrowed.why is None, "nothing has been lent yet"
    lent = told(replace(deferred, loan=AGREED), LENDER)["lender"]
    assert (lent.cpu, lent.loan, lent.why.reason) == (1.7, JUST_LENT, "Lent")
    assert "lends it to late" in lent.why.message
    assert sizes(replace(sent, loan=AGREED), LENDER) == {"late": 1.5}


def test_it_does_not_lend_twice_while_the_kubelet_is_slow():
    late = behind("late", 1, least=1.5, loan=AGREED, **waiting(1.5, fits=1.2))
    assert sizes(late, replace(LENDER, requested=1.7, loan=JUST_LENT)) == {"late": 1.5}


def test_a_shrink_that_is_decided_again_is_counted_once():
    late = behind("late", 1, least=1.5, loan=AGREED, **waiting(1.5, fits=1.2))
    again = told(late, replace(LENDER, loan=JUST_LENT))["lender"]
    assert (again.cpu, again.loan) == (1.7, JUST_LENT)


def test_it_says_that_it_borrowed_once_it_has_and_only_what_was_lent():
    late, lender = behind("late", 1.5, 1.5, loan=AGREED), ahead("lender", 1.7, 1, loan=JUST_LENT)
    granted = told(late, lender)["late"]
    assert granted.why.reason == "Borrowed"
    assert "300m from lender" in granted.why.message
    assert told(replace(late, loan=granted.loan), lender)["late"].why is None
    assert told(late, LENDER)["late"].why is None, "the room came from elsewhere"
    assert told(late, since=NOW - 5)["late"].loan == AGREED, "it waits for word after a restart"


def test_a_rival_raise_is_withdrawn_before_anybody_shrinks():
    late = behind("late", 1, least=1.5, loan=AGREED, **waiting(1.5, fits=1.2))
    shares = told(late, LENDER, claim("rival", 1, **waiting(1.3, fits=1.2)))
    assert shares["lender"].cpu is None
    assert not shares["rival"].may_grow


def test_a_lender_that_has_come_to_need_more_calls_the_loan_off():
    late = behind("late", 1, least=1.5, loan=AGREED, **waiting(1.5, fits=1.2))
    shares = told(late, ahead("lender", 2, keep=1.8))
    assert (shares["late"].loan.asked, shares["lender"].cpu) == (None, None)


def test_a_claim_that_is_no_longer_renewed_neither_lends_nor_borrows():
    late = behind("late", 1, least=1.5)
    assert sizes(late, LENDER) == {"late": 1.5}
    assert sizes(late, replace(LENDER, at=NOW - 400)) == {}
    assert sizes(replace(late, at=NOW - 60), LENDER) == {}


def test_the_earliest_deadline_is_saved_and_the_other_is_told():
    first, second = behind("first", 1, 1.7, due=NOW + 10), behind("second", 1, 1.6, due=NOW + 20)
    shares = told(second, first, LENDER)
    assert (shares["first"].cpu, shares["second"].cpu) == (1.7, None)
    assert shares["second"].goes_after == ("first",)


def test_two_later_deadlines_outweigh_one_early_one():
    early = behind("early", 1, 1.8, due=NOW + 10)
    later = behind("b", 1, 1.4, want=2, due=NOW + 20), behind("c", 1, 1.4, due=NOW + 30)
    shares = told(early, *later, LENDER)
    assert shares["b"].cpu == 1.5, "it must leave enough for c"
    assert (shares["early"].goes_after, shares["c"].goes_after) == (("b",), ())


def test_a_lender_leaves_its_loan_alone_until_it_needs_it():
    late = behind("late", 1.5, least=1.5, loan=BORROWED)
    assert not told(late, ahead("lender", 1.5, keep=1.4, desired=3, loan=LENT))["lender"].may_grow
    assert sizes(late, behind("lender", 1.5, least=1.8, loan=LENT)) == {"lender": 1.8}


def test_a_borrower_repays_even_if_that_makes_it_late_but_keeps_its_own():
    late = behind("late", 1.5, least=1.5, loan=BORROWED)
    recall = LENT.model_copy(update={"asked": 1.8, "asked_at": NOW, "leaves": {"late": 1.2}})
    lender = behind("lender", 1.5, least=1.8, loan=recall, **waiting(1.8, fits=1.5))
    repaid = told(late, lender)["late"]
    assert (repaid.cpu, repaid.why.reason) == (1.2, "LoanRepaid")
    assert sizes(late, behind("lender", 1.5, least=2.1, loan=LENT)) == {}


def test_a_lender_takes_its_cpu_back_when_the_borrower_ends_but_not_after_a_restart():
    lender = ahead("lender", 1.5, keep=1.4, loan=LENT)
    assert told(lender, since=NOW - 5)["lender"].loan == LENT
    assert sizes(lender, since=NOW - 5) == {}
    assert sizes(lender, since=NOW - 5, left=["late"]) == {"lender": 2}
    assert sizes(lender, since=NOW - 100) == {"lender": 2}


def test_a_recall_takes_no_more_than_was_lent():
    grown = behind("late", 1.5, least=1.4, want=1.5, loan=Loan(own=0.5, parties=BORROWED.parties))
    lent = Loan(own=2, parties=parties(late=0.1))
    assert sizes(grown, behind("lender", 1, least=1.8, loan=lent)) == {}
    assert sizes(grown, behind("lender", 1, least=1.05, want=1.8, loan=lent)) == {"lender": 1.09}
    repaid = replace(grown, loan=Loan(own=0.5, parties=parties(lender=0.1)))
    assert sizes(repaid, behind("lender", 1.1, least=1.15, loan=lent)) == {}


def test_the_pods_of_a_job_are_saved_together_or_not_at_all():
    pods = [behind(f"pod-{i}", 0.5, 0.6, job="parallel", due=NOW + 10) for i in range(3)]
    single = behind("single", 0.5, 0.7, due=NOW + 20)
    assert divide([*pods, single], 0.2) == {"single": 0.7}
    assert divide([*pods, single], 0.3) == {each.id: 0.6 for each in pods}
    hopeless = replace(pods[0], needs=replace(pods[0].needs, least=None))
    assert divide([hopeless, *pods[1:], single], 9) == {"single": 0.7}


def test_a_run_whose_work_is_unknown_gets_only_what_the_others_leave():
    unknown = claim("unknown", 1, could_use=2, is_refused=True, due=NOW + 1)
    late = behind("late", 1, least=1.5)
    assert sizes(unknown, LENDER) == {"unknown": 1.9}
    assert sizes(unknown, late, LENDER) == {"late": 1.5}
    assert sizes(unknown, replace(late, is_refused=False), LENDER) == {"unknown": 1.4}


def test_no_shared_size_is_above_a_maximum_that_was_lowered():
    assert sizes(ahead("lender", 1.5, keep=1.4, loan=LENT, highest=1.6)) == {"lender": 1.6}
    late = behind("late", 1, least=1.2, loan=AGREED, highest=1.2, **waiting(1.5, fits=1.2))
    assert sizes(late, LENDER) == {}


def test_neither_a_recall_nor_a_loan_holds_a_run_below_a_minimum_that_was_raised():
    late = behind("late", 1.5, least=1.5, loan=BORROWED, lowest=1.4)
    recall = LENT.model_copy(update={"asked": 1.8, "asked_at": NOW, "leaves": {"late": 1.2}})
    assert sizes(late, behind("lender", 1.5, least=1.8, loan=LENT)) == {}
    assert sizes(late, behind("lender", 1.5, 1.8, loan=recall, **waiting(1.8, fits=1.5))) == {}
    lender = ahead("lender", 1.5, keep=1.6, desired=1.6, lowest=1.6, loan=LENT)
    assert told(late, lender)["lender"].may_grow
