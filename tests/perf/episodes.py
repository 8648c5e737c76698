"""Timed loops that run alike on cgray's environment and, under its own Python, on CompilerGym's."""

import statistics
import time


def play(env, flags):
    """The seconds of a reset and these steps, or None if one of them fails."""
    actions = [env.action_space[flag] for flag in flags]
    start = time.perf_counter()
    env.reset()
    # The last value but one is `done` in CompilerGym, and `truncated` here.
    failed = any(env.step(action)[-2] for action in actions)
    seconds = time.perf_counter() - start
    if failed:
        env.reset()  # This starts a new process outside the next episode's time.
    return None if failed else seconds


def observations_ms(env, episodes):
    """The median time of each observation, when it is the first to be taken after a step."""
    medians = {}
    for space in ("Autophase", "InstCount"):
        times = []
        for flags in episodes:
            env.reset()
            for flag in flags:
                if env.step(env.action_space[flag])[-2]:
                    break
                start = time.perf_counter()
                env.observation[space]
                times.append(time.perf_counter() - start)
        medians[space] = 1000 * statistics.median(times)
    return medians
