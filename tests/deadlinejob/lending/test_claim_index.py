"""The board wakes the jobs that a claim concerns, and forgets those that have gone."""

from dataclasses import replace

from kubepace.api.deadlinejob.status import Loan
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.lending.claim_index import ClaimIndex
from tests.deadlinejob.lending.claims import NOW, ahead, behind, parties, waiting


class Board:
    def __init__(self):
        self.claims, self.jobs, self.woken = ClaimIndex(), {}, set()

    def reconcile(self, name, *claims, namespace="team", node="n1"):
        """Returns the others that this reconcile woke."""
        self.woken = set()
        job = self.jobs.setdefault(name, Subscriber(lambda: self.woken.add(name)))
        self.seen = self.claims.read(job, namespace, [node], NOW)
        job.drop_unread()
        self.claims.post(job, claims, NOW)
        job.is_resting = True
        return self.woken - {name}


def test_contention_wakes_the_neighbours_once_and_nobody_else():
    board = Board()
    board.reconcile("neighbour")
    board.reconcile("elsewhere", node="n2")
    board.reconcile("stranger", namespace="other")
    assert board.reconcile("late") == set()
    assert board.reconcile("late", behind("late", 1, 1.5)) == {"neighbour"}
    assert board.reconcile("late", behind("late", 1, 1.6)) == set()
    board.reconcile("stranger", namespace="other")
    assert (board.seen.contended, board.seen.nodes["n1"].claims) == (frozenset(), {})


def test_only_the_lender_is_woken_for_a_loan_and_again_when_the_borrower_ends():
    board, late = Board(), behind("late", 1, 1.5)
    board.reconcile("late", late)
    assert board.reconcile("lender", ahead("lender", 2, keep=1)) == {"late"}
    board.reconcile("bystander", ahead("bystander", 1, keep=1))
    loan = Loan(
        own=1, asked=1.5, asked_at=NOW, leaves={"lender": 1.5}, parties=parties(lender=None)
    )
    assert board.reconcile("late", replace(late, loan=loan, **waiting(1.5, 1))) == {"lender"}
    board.reconcile(
        "lender", ahead("lender", 1.5, keep=1, loan=Loan(own=2, parties=parties(late=0.5)))
    )
    board.woken.clear()
    board.jobs["late"].close()
    assert board.woken == {"lender"}


def test_nothing_is_kept_of_jobs_that_have_gone():
    board = Board()
    board.reconcile("late", behind("late", 1, 1.5))
    board.reconcile("late")
    board.reconcile("late", behind("late", 1, 1.5))
    board.reconcile("late", behind("late", 1, 1.5))
    board.jobs["late"].close()
    assert not any(kept for kept in vars(board.claims).values() if isinstance(kept, dict))
