"""`gad-yolo`, reporting each look-up and connection that it or a forked child makes in Python."""

import socket
import sys

from gad_yolo.cli import main


def refuse(*arguments, **_):
    print(f"OUTBOUND {arguments}", file=sys.stderr, flush=True)
    raise OSError("this test allows no outbound connection")


if __name__ == "__main__":
    socket.getaddrinfo = socket.gethostbyname = refuse
    socket.socket.connect = socket.socket.connect_ex = socket.socket.sendto = refuse
    main()
