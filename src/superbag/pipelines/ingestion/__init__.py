"""The ingestion stage."""

from superbag.pipelines.ingestion.nodes import ingest

__all__ = ["ingest"]
