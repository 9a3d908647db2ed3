name: clawmanager
version: 1.0.0
description: Counts tokens, API errors, tool calls and sessions for ClawManager. Records no content.
