"""Prefect's server on loopback, for as long as the process that started it holds its input open."""

import gc
import os
import sys
import threading
import time

_GRACE_SECONDS = 5  # for requests under way, before the process is ended by force


def main(port: int, ui: bool) -> None:
    """Serve on this port until the input closes. With `ui`, the UI and the scheduler run too."""
    gc.disable()  # collecting during the imports costs a fifth of the start
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not ui, final=True)
    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=port, log_level="warning"))
    gc.freeze()
    gc.enable()

    def exit_with_parent() -> None:
        sys.stdin.buffer.raw.read(1)  # type: ignore[union-attr]
        server.should_exit = True
        time.sleep(_GRACE_SECONDS)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    server.run()
    os._exit(0 if server.started else 1)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "ui")
