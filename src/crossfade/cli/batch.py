from crossfade.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
