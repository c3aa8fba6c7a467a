# A run has hundreds of nodes and shows its own progress, so Kedro speaks only of errors.
# Set kedro to INFO to see every node.
version: 1
disable_existing_loggers: false
formatters:
  plain:
    format: "%(levelname)s: %(message)s"
handlers:
  console:
    class: logging.StreamHandler
    formatter: plain
    stream: ext://sys.stderr
loggers:
  kedro:
    level: ERROR
  kedro.pipeline.node:
    level: CRITICAL  # the error itself is shown once, when the run ends
root:
  level: WARNING
  handlers: [console]
