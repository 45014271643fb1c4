from neuro_agents.cli import main

main()
