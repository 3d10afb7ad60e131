import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilegate.runtimes.batcher import Batcher


def behind_a_busy_engine(views, cores=1, fails=lambda batch: False):
    """The batches and the futures, when these images arrive in turn while a first one runs."""
    batches, go_on = [], threading.Event()

    def run(images):
        batches.append([image["number"] for image in images])
        go_on.wait()
        if fails(batches[-1]):
            raise ValueError("the engine failed")
        return [{"answer": image["number"]} for image in images]

    batcher, futures = Batcher(run, cores), []
    with ThreadPoolExecutor(1 + len(views)) as pool:
        for number, count in enumerate([1, *views]):
            futures.append(pool.submit(batcher, {"number": number, "tiles": [0] * count}))
            while not batches or len(batcher._waiting) < number:
                time.sleep(0.001)
        go_on.set()
    return batches, futures


@pytest.mark.parametrize(
    ("views", "cores", "expected"),
    [
        ([1, 1, 1], 1, [[0], [1, 2, 3]]),
        ([1, 1, 1], 2, [[0], [1, 2], [3]]),
        ([1, 1, 1], 8, [[0], [1, 2, 3]]),
        ([16, 16, 1, 32], 1, [[0], [1, 2], [3], [4]]),
    ],
)
def test_waiting_images_go_together_and_each_gets_its_own_answer(views, cores, expected):
    batches, futures = behind_a_busy_engine(views, cores)
    assert batches == expected
    assert [future.result()["answer"] for future in futures] == list(range(1 + len(views)))


def test_a_failure_reaches_all_of_its_batch_and_no_other():
    _, futures = behind_a_busy_engine([1, 1, 1], cores=2, fails=lambda batch: 1 in batch)
    assert [future.exception() is not None for future in futures] == [False, True, True, False]
