"""An event loop that runs many simulated processes, each with one core and a clock of its own.

A callback belongs to the process in whose context it was made, and its real CPU time passes on
that process's clock. Waiting takes no real time.
"""

import asyncio
import contextlib
import contextvars
import heapq
import itertools
import time
from collections import deque

_PROCESS = contextvars.ContextVar("process")
THREADS = 20
"""What asyncio gives a machine with 16 cores."""


class Process:
    def __init__(self):
        self.now = self.cpu = 0.0
        self.ready, self.is_queued, self.is_dead = deque(), False, False

    def context(self):
        (made := contextvars.Context()).run(_PROCESS.set, self)
        return made


class Clock(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._events, self._numbers = [], itertools.count()
        self.current, self._began, self._threads = Process(), time.process_time(), [0.0] * THREADS
        self.stand_in = None
        """The time of a stand-in, while its code runs."""
        self.thread_wait = 0.0
        """What the function in a thread has waited for, besides using the CPU."""

    def time(self):
        if self.stand_in is not None:
            return self.stand_in
        return self.current.now + time.process_time() - self._began

    def charge(self, seconds):
        self._began -= seconds

    @contextlib.contextmanager
    def free_of_charge(self):
        start = time.process_time()
        try:
            yield
        finally:
            self._began += time.process_time() - start

    def call_exception_handler(self, context):
        if "exception" in context:  # The tasks of a killed process are rightly left pending.
            super().call_exception_handler(context)

    def call_soon(self, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        self._make_ready(handle, None)
        return handle

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._events, (when, next(self._numbers), handle))
        return handle

    def run_in_executor(self, _, function, *args):
        """Threads share their process's one core, as Python's lock makes them."""
        self.thread_wait, done = 0.0, self.create_future()
        result = function(*args)
        end = max(heapq.heappop(self._threads), self.time()) + self.thread_wait
        heapq.heappush(self._threads, end)
        self.call_at(end, lambda: done.cancelled() or done.set_result(result))
        return done

    def simulate(self, work):
        """Run a coroutine in the first process, with `time.monotonic` on the simulated clocks."""
        real, time.monotonic, self._began = time.monotonic, self.time, time.process_time()
        asyncio._set_running_loop(self)
        try:
            task = self.create_task(work, context=self.current.context())
            while not task.done():
                when, _, item = heapq.heappop(self._events)
                if isinstance(item, Process):
                    self._run(item, when)
                elif not item._cancelled:
                    self._make_ready(item, when)
            return task.result()
        finally:
            time.monotonic = real
            asyncio._set_running_loop(None)

    def _make_ready(self, handle, when):
        process = handle._context.get(_PROCESS, self.current)
        process.ready.append(handle)
        if not (process.is_queued or process.is_dead):
            process.is_queued, when = True, self.time() if when is None else when
            heapq.heappush(self._events, (max(when, process.now), next(self._numbers), process))

    def _run(self, process, when):
        if process.is_dead:
            return
        self.current, process.now = process, max(process.now, when)
        self._began = time.process_time()
        for _ in range(len(process.ready)):
            if not (handle := process.ready.popleft())._cancelled:
                handle._run()
        spent = time.process_time() - self._began
        process.now, process.cpu = process.now + spent, process.cpu + spent
        if process.ready:
            heapq.heappush(self._events, (process.now, next(self._numbers), process))
        else:
            process.is_queued = False
