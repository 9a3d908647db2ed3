name: clawmanager
version: 1.1.0
description: Counts usage for ClawManager, and keeps the list of skills fresh. Records no content.
