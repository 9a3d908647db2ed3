"""The Skills API of `openapi/skills.yaml`. Only `skills serve` loads it."""
