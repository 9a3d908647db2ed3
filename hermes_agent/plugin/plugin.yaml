name: clawmanager
version: 1.2.0
description: Counts usage for ClawManager, keeps the list of skills fresh, and takes a Team's turns.
