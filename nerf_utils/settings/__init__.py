"""What a run is asked to do: its settings, the presets, and reading them from text."""
