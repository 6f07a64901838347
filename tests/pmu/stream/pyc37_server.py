"""pyc37's server on loopback. Prints its port, then obeys lines of `send FIRST END DEPTH` and `drop`."""

import cmath
import collections.abc  # noqa: F401  # pyc37 uses it without importing it
import logging
import os
import sys
import time

from c37118_writer import NAMES, RATE, START, phasors_at
from pyc37.frame import ConfigFrame2, DataFrame
from pyc37.pmu import Pmu


def serve():
    logging.disable()
    units = [(1, "v")] * 3 + [(1, "i")] * 3
    form = (True, True, True, False)
    configuration = ConfigFrame2(
        7, 10**6, 1, "North", 7, form, 6, 0, 0, list(NAMES), units, [], [], 50, 1, RATE
    )
    pmu = Pmu(7, RATE, port=0, ip="127.0.0.1", set_timestamp=False)
    pmu.set_configuration(configuration)
    pmu.run()
    print(pmu.socket.getsockname()[1], flush=True)

    def data(number, depth):
        phasors = [cmath.polar(value) for value in phasors_at(number, depth)]
        frame = DataFrame(7, 0, phasors, 0, 0, [], [], configuration)
        frame.set_soc(START + number // RATE)
        frame.set_frasec(number % RATE * 10**6 // RATE)
        return frame.convert2bytes()

    # A forked handler closes sys.stdin, and would hang on the lock of a read that is under way.
    for order, *values in map(str.split, os.fdopen(os.dup(sys.stdin.fileno()))):
        if order == "drop":
            pmu.client_buffers.clear()
            for client in pmu.clients:
                client.kill()
            continue
        while not pmu.client_buffers:
            time.sleep(0.01)
        # Together, since it sends ten items a second at most.
        pmu.send(b"".join(data(number, float(values[2])) for number in range(int(values[0]), int(values[1]))))


if __name__ == "__main__":
    serve()
