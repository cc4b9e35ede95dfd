from crossfade.worker.channel import Channel

# The descriptors are taken first, so that nothing an import prints can reach the server.
channel = Channel()

from crossfade.worker.check.serve import serve  # noqa: E402

serve(channel)
