"""What outlives a request: files, batches and responses, in a folder or an object store.

Every path begins with the format's version. CALLER is a hash of the caller's name.

    v1/files/CALLER/ID          a file's description
    v1/contents/CALLER/ID       its bytes
    v1/batches/CALLER/ID        a batch as it was created
    v1/endings/CALLER/ID        the batch as it ended
    v1/queue/CALLER/ID          an empty mark on a batch that still needs an owner's work
    v1/work/CALLER/ID/...       that batch's input, progress and journal
    v1/responses/CALLER/ID      a finished response, with its input
    v1/running/CALLER/ID        a background response that has not finished
"""
