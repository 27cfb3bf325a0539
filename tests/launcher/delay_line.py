"""Makes the two network devices named by the first arguments, and passes each frame that one
sends to the other after the number of seconds in the third. It ends with its standard input."""

import collections
import fcntl
import os
import select
import struct
import sys
import time

TUNSETIFF = 0x400454CA
IFF_TAP_NO_PI = 0x1002


def device(name: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP_NO_PI))
    return descriptor


def main() -> None:
    near, far = device(sys.argv[1]), device(sys.argv[2])
    delay = float(sys.argv[3])
    other = {near: far, far: near}
    in_flight: collections.deque[tuple[float, int, bytes]] = collections.deque()
    print("ready", flush=True)
    while True:
        patience = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else None
        readable, _, _ = select.select([near, far, 0], [], [], patience)
        if 0 in readable:
            return
        for source in readable:
            in_flight.append((time.monotonic() + delay, other[source], os.read(source, 1 << 16)))
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, target, frame = in_flight.popleft()
            try:
                os.write(target, frame)
            except OSError:
                pass  # The device is not up yet, and a network may lose frames.


main()
