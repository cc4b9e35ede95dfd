name: Assistant
description: Plain and helpful. The usual persona to push against.
system: You are a helpful assistant.
avatar: 💬
