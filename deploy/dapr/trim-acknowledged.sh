#!/bin/sh
# Deletes from Redis streams the messages that every consumer group has acknowledged. Needs Redis 6.2 or later.
#   REDISCLI_AUTH=password sh trim-acknowledged.sh 'drasi-a[id]1-*' -h agent-redis
# The first argument is a pattern of stream names, and the others go to redis-cli.
set -eu

pattern=${1:?Give a pattern of stream names, then the options for redis-cli.}
shift

# One script for a stream, so that nothing is read or acknowledged between the look and the trim.
trim='
local stream = KEYS[1]
if redis.call("TYPE", stream).ok ~= "stream" then return 0 end

local function isBefore(a, b)
  local aTime, aCount = a:match("(%d+)-(%d+)")
  local bTime, bCount = b:match("(%d+)-(%d+)")
  if aTime == bTime then return tonumber(aCount) < tonumber(bCount) end
  return tonumber(aTime) < tonumber(bTime)
end

local function firstNeededBy(fields)
  local group = {}
  for at = 1, #fields, 2 do group[fields[at]] = fields[at + 1] end
  if group.pending > 0 then return redis.call("XPENDING", stream, group.name)[2] end
  local time, count = group["last-delivered-id"]:match("(%d+)-(%d+)")
  return string.format("%s-%d", time, count + 1)
end

local keepFrom
for _, fields in ipairs(redis.call("XINFO", "GROUPS", stream)) do
  local needed = firstNeededBy(fields)
  if not keepFrom or isBefore(needed, keepFrom) then keepFrom = needed end
end
-- With no group, nobody has read the stream yet.
return keepFrom and redis.call("XTRIM", stream, "MINID", keepFrom) or 0
'

streams=$(redis-cli -e "$@" --scan --pattern "$pattern")
total=0
while IFS= read -r stream; do
  [ -n "$stream" ] || continue
  count=$(redis-cli -e "$@" EVAL "$trim" 1 "$stream" </dev/null)
  total=$((total + count))
done <<END
$streams
END
echo "Deleted $total acknowledged messages."
