"""What the fork server does once, so that each child need not. It runs no polars, whose threads no fork survives."""

import gc
from functools import cache
from importlib import import_module

import typer.main
from faults.breaking import call

from bnm.report.html import environment

MODULES = """faults.jobs bnm.api.running bnm.api.assessing bnm.api.certified_runs bnm.api.asking bnm.api.splits
bnm.api.report bnm.trace.linking bnm.web.rows bnm.web.session filelock xlsxwriter PIL.PngImagePlugin sklearn.pipeline
sklearn.linear_model sklearn.feature_extraction.text scipy.stats"""

for module in MODULES.split():
    import_module(module)
for template in environment().list_templates():
    environment().get_template(template)
typer.main.get_command = cache(typer.main.get_command)
call("run")
gc.freeze()
