"""The commands, with their options and help. At import they load nothing but Typer."""
