"""The only code that imports vLLM.

`start/`, `prompts/` and `client/` run in the replica, `core/` in vLLM's engine core process, and
`worker/` in each of its workers. `seam/` lists what all of them need of vLLM.
"""
