import threading

from history_mcp.core.turns import Turns


def enter_in_a_thread(turns):
    entered = threading.Event()

    def enter():
        with turns.take():
            entered.set()

    threading.Thread(target=enter, daemon=True).start()
    return entered


def test_work_waits_for_the_work_before_it():
    turns = Turns(600)
    with turns.take():
        entered = enter_in_a_thread(turns)
        assert not entered.wait(0.05)
    assert entered.wait(60)


def test_slow_work_loses_its_turn():
    turns = Turns(0.01)
    with turns.take():
        assert enter_in_a_thread(turns).wait(60)
