import argparse
import json

from crossfade.chat.service import Service
from crossfade.chat.visitors import OWNER
from crossfade.cli.arguments import Commands
from crossfade.cli.progress import note


def register(commands: Commands) -> None:
    parser = commands.add_parser("personas", help="list the personas")
    parser.add_argument("--json", action="store_true", help="print every field")
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace, service: Service) -> None:
    personas = service.personas(OWNER)
    if args.json:
        print(json.dumps([persona.model_dump() for persona in personas.all], ensure_ascii=False, indent=2))
    else:
        width = max((len(persona.name) for persona in personas.all), default=0)
        for persona in personas.all:
            summary = " ".join((persona.description or persona.system).split())
            print(f"{persona.name:{width}}  {summary[:100]}")
    for problem in personas.problems:
        note(f"Skipped {problem}")
