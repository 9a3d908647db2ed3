"""The platform's list of skills, the skill commands, and watching the folders."""
