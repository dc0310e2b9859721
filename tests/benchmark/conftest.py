"""Importing mteb seeds torch once for each task, and torch formats the call stack each time.

A new thread's stack is far shorter than pytest's.
"""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

with ThreadPoolExecutor() as threads:
    threads.submit(import_module, "mteb").result()
