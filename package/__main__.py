from firstword.agent.cli import main

main()
