from clawmanager_client.fleet import main

main()
