"""Tasks, batched environments, planning, policies and evaluation."""
