from hermes_agent.cli import main

main()
