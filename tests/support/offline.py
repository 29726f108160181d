"""`gad-yolo`, reporting each look-up and connection that it or a forked child makes."""

import sys

from gad_yolo.cli import main


def audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "urllib.Request"):
        print(f"OUTBOUND {event} {arguments}", file=sys.stderr, flush=True)
        raise OSError("this test allows no outbound connection")


if __name__ == "__main__":
    sys.addaudithook(audit)
    main()
