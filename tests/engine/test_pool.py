import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cellsvm.core.pool import Pool, SerialBlas
from cellsvm.table import read_table
from cellsvm.training import survey_table
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles


def test_nested_maps_keep_their_order_however_many_callers_share_the_threads():
    def table(size):
        pool = Pool(2)
        return pool.map(lambda row: pool.map(lambda column: row * column, range(size)), range(size))

    with ThreadPoolExecutor(64) as callers:
        tables = list(callers.map(table, [30] * 64))
    assert tables == [[[row * column for column in range(30)] for row in range(30)]] * 64


def test_a_failure_on_any_thread_reaches_the_caller():
    for failing in range(6):
        with pytest.raises(ZeroDivisionError):
            Pool(2).map(lambda item, failing=failing: 1 / (item - failing), range(6))


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_a_survey_apart_from_training_holds_blas_to_one_thread(monkeypatch):
    monkeypatch.setattr("cellsvm.training.take_survey", lambda *_: counts())
    with threadpool_limits(2, "blas"):
        assert survey_table(read_table(b"x,y\n1,a\n2,b\n3,a\n4,b\n"), Roles(target="y"), Config()) == {1}


def test_blas_is_held_to_one_thread_whichever_thread_asks():
    def counts_inside():
        with SerialBlas():
            return counts()

    before = counts()
    with ThreadPoolExecutor(1) as other:
        assert counts_inside() == other.submit(counts_inside).result() == counts_inside() == {1}
    assert counts() == before


def test_a_caller_that_waits_takes_on_what_its_other_item_shares_out():
    pool, has_begun, meeting = Pool(2), threading.Event(), threading.Barrier(2)
    if pool.threads < 2:
        pytest.skip("There is one core.")

    def share_out():
        has_begun.set()
        return sorted(pool.map(lambda _: meeting.wait(30), range(2)))

    assert pool.both(lambda: has_begun.wait(30), share_out) == (True, [0, 1])


def test_the_first_items_failure_is_raised_even_if_it_comes_last():
    pool, second_has_failed = Pool(2), threading.Event()

    def fail(item):
        if item:
            second_has_failed.set()
        elif pool.threads > 1:
            second_has_failed.wait(30)
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        pool.map(fail, range(2))
