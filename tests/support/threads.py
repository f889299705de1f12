"""Running test code on other threads, with their failures reaching the test."""

from concurrent.futures import ThreadPoolExecutor


def on_new_thread(action):
    """The result of `action()` on a thread whose caches are empty."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(action).result()
