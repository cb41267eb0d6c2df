# pi, Codex and OpenCode. To change a version, edit agents.json and make agents.lock anew with
# npm install --package-lock-only --omit-lockfile-registry-resolved
conda_install nodejs=22.22.3
cp .ci/programs/agents.json "$prefix/package.json"
cp .ci/programs/agents.lock "$prefix/package-lock.json"
PATH=$prefix/bin:$PATH npm ci --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel error
# OpenCode's script links the build for this machine, of those that the lock has brought.
PATH=$prefix/bin:$PATH npm rebuild --prefix "$prefix" --offline --loglevel error opencode-ai
