import threading

from history_mcp.core.expiring_lock import ExpiringLock


def enter_in_a_thread(lock):
    entered = threading.Event()

    def enter():
        with lock.held():
            entered.set()

    threading.Thread(target=enter, daemon=True).start()
    return entered


def test_work_waits_for_the_work_before_it():
    lock = ExpiringLock(600)
    with lock.held():
        entered = enter_in_a_thread(lock)
        assert not entered.wait(0.05)
    assert entered.wait(60)


def test_slow_work_loses_the_lock():
    lock = ExpiringLock(0.01)
    with lock.held():
        assert enter_in_a_thread(lock).wait(60)
