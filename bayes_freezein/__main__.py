from bayes_freezein.cli import main

main()
