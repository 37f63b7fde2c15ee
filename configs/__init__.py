"""Ready presets: `--config NAME` reads NAME.toml from here."""
