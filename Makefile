# Short for `python tasks.py NAME`, which also works where there is no make.
PYTHON ?= python3
TASKS := demo setup lint check test test-long benchmark

.PHONY: $(TASKS)
$(TASKS):
	$(PYTHON) tasks.py $@
