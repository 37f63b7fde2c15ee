"""The `firstword` command."""

INTERRUPTED = 130


def main() -> None:
    try:
        from firstword.agent.cli.app import run  # here, so that Ctrl-C during the imports prints no traceback

        run()
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
