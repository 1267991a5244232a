"""The stand-in driver keeps CUDA's rules of capture. Were it lax, harm would not show on it."""

import ctypes
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_void_p

import pytest
from harness import TEST_PROGRAMS

DRIVER = TEST_PROGRAMS / "stand_in_cuda/libcuda.so.1"
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
UNSUPPORTED, INVALIDATED, UNJOINED, ISOLATION, CAPTURED_EVENT = 900, 901, 904, 905, 907


@pytest.fixture
def cuda():
    return ctypes.CDLL(DRIVER)


def made_by(create):
    handle = c_void_p()
    assert create(byref(handle), 0) == 0
    return handle


def begin(cuda, mode):
    stream = made_by(cuda.cuStreamCreate)
    assert cuda.cuStreamBeginCapture_v2(stream, mode) == 0
    return stream


def end(cuda, stream):
    return cuda.cuStreamEndCapture(stream, byref(c_void_p()))


def query(cuda, event, mode):
    mode = c_int(mode)
    cuda.cuThreadExchangeStreamCaptureMode(byref(mode))
    result = cuda.cuEventQuery(event)
    cuda.cuThreadExchangeStreamCaptureMode(byref(mode))
    return result


def query_elsewhere(cuda, event, mode):
    with ThreadPoolExecutor() as threads:
        return threads.submit(query, cuda, event, mode).result()


@pytest.mark.parametrize(
    ("capture_mode", "ask", "threads_mode", "breaks"),
    [
        (GLOBAL, query_elsewhere, GLOBAL, True),
        (GLOBAL, query_elsewhere, THREAD_LOCAL, False),
        (GLOBAL, query_elsewhere, RELAXED, False),
        (THREAD_LOCAL, query_elsewhere, GLOBAL, False),
        (THREAD_LOCAL, query, GLOBAL, True),
        (GLOBAL, query, THREAD_LOCAL, True),
        (GLOBAL, query, RELAXED, False),
        (RELAXED, query, GLOBAL, False),
    ],
)
def test_the_modes_decide_whether_a_query_breaks_it(cuda, capture_mode, ask, threads_mode, breaks):
    stream = begin(cuda, capture_mode)
    results = ask(cuda, made_by(cuda.cuEventCreate), threads_mode), end(cuda, stream)
    assert results == ((UNSUPPORTED, INVALIDATED) if breaks else (0, 0))


def test_no_mode_allows_the_query_of_a_captured_event(cuda):
    stream, event = begin(cuda, RELAXED), made_by(cuda.cuEventCreate)
    cuda.cuEventRecordWithFlags(event, stream, 0)
    results = query_elsewhere(cuda, event, RELAXED), end(cuda, stream), cuda.cuEventQuery(event)
    assert results == (CAPTURED_EVENT, INVALIDATED, CAPTURED_EVENT)


def test_a_forked_stream_must_be_joined(cuda):
    stream, event = begin(cuda, GLOBAL), made_by(cuda.cuEventCreate)
    side = made_by(cuda.cuStreamCreate)
    cuda.cuEventRecordWithFlags(event, stream, 0)
    cuda.cuStreamWaitEvent(side, event, 0)
    cuda.cuMemsetD8Async(None, 0, ctypes.c_size_t(0), side)
    assert end(cuda, stream) == UNJOINED


def test_it_cannot_wait_for_work_outside(cuda):
    event = made_by(cuda.cuEventCreate)
    cuda.cuEventRecordWithFlags(event, None, 0)
    stream = begin(cuda, GLOBAL)
    assert (cuda.cuStreamWaitEvent(stream, event, 0), end(cuda, stream)) == (ISOLATION, INVALIDATED)


def test_a_destroyed_event_crashes_its_user(tmp_path):
    code = f"""
from ctypes import *
cuda, event = CDLL({str(DRIVER)!r}), c_void_p()
cuda.cuEventCreate(byref(event), 0)
cuda.cuEventDestroy_v2(event)
cuda.cuEventCreate(byref(c_void_p()), 0)
cuda.cuEventQuery(event)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGSEGV
