"""`slopelab stage`: the command of each stage in dvc.yaml."""

from argparse import Namespace

from slopelab.pipeline.dispatch import dispatch_stage


def run_command(args: Namespace) -> int:
    """Run `args.stage`, for the params.yaml entry `args.name` if it takes one."""
    return dispatch_stage(args.stage, args.name)
