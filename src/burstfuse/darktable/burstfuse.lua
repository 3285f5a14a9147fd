-- Installed by `burstfuse darktable install`, and removed by `burstfuse darktable remove`.
-- Adds "merge with burstfuse" to the lighttable's actions on the selected images, and to the shortcuts.
-- burstfuse/darktable/job.py describes the two files through which this script and the merge talk.

local dt = require "darktable"

local PYTHON = "@PYTHON@"
local LABEL = "merge with burstfuse"
local POLL_MS = 150
local jobs_started = 0

local function command_line(job_file)
  if dt.configuration.running_os == "windows" then  -- cmd takes off the outer pair of quotes.
    return string.format('""%s" -P -m burstfuse darktable merge "%s""', PYTHON, job_file)
  end
  local function quoted(word) return "'" .. word:gsub("'", "'\\''") .. "'" end
  return quoted(PYTHON) .. " -P -m burstfuse darktable merge " .. quoted(job_file)
end

local function say(line)
  dt.print_log("burstfuse: " .. line)
  dt.print(utf8.len(line) and line or (line:gsub("[\128-\255]", "?")))  -- The screen takes only UTF-8.
end

local function read_status(job_file)
  local fields, file = {}, io.open(job_file .. ".status", "rb")
  if file then
    for field in file:read("a"):gmatch("([^\0]*)\0") do table.insert(fields, field) end
    file:close()
  end
  return fields
end

local function write_job(images)
  jobs_started = jobs_started + 1
  local name = string.format("%s/burstfuse-%d-%d", dt.configuration.cache_dir, math.random(1 << 30), jobs_started)
  local file, reason = io.open(name, "wb")
  if not file then return nil, reason end
  for _, image in ipairs(images) do file:write(image.path, "/", image.filename, "\0") end
  file:close()
  return name
end

-- Returns the last status, or nothing if the user has cancelled.
local function run(job_file, count)
  local running, cancelled = true, false
  local bar = dt.gui.create_job(string.format("merging %d images with burstfuse", count), true, function()
    cancelled = true
    os.remove(job_file)
  end)
  dt.control.dispatch(function()
    while running do
      local status = read_status(job_file)
      if status[1] == "working" then bar.percent = tonumber(status[2]) / 100 end
      dt.control.sleep(POLL_MS)
    end
  end)
  dt.control.execute(command_line(job_file))
  running = false
  bar.valid = false
  local status = read_status(job_file)
  os.remove(job_file)
  os.remove(job_file .. ".status")
  if status[1] == "done" or not cancelled then return status end
end

local function import(path, frames)
  local merged = dt.database.import(path)
  for _, frame in ipairs(frames) do
    for _, member in ipairs(frame:get_group_members()) do member:group_with(merged) end
  end
  merged:make_group_leader()
  return merged
end

local function merge(images)
  if #images == 0 then return say("select the frames of one burst first") end
  local job_file, reason = write_job(images)
  if not job_file then return say(reason .. "; check darktable's cache folder") end
  local status = run(job_file, #images)
  if not status then
    say("the merge was cancelled")
  elseif status[1] == "done" then
    say("merged into " .. import(status[2], images).filename)
    for index = 3, #status do say(status[index]) end
  elseif status[1] == "failed" then
    say(status[2])
  else
    say(PYTHON .. " did not finish the merge; if burstfuse has moved, run burstfuse darktable install again")
  end
end

if dt.configuration.has_gui then
  dt.gui.libs.image.register_action(
    "burstfuse", LABEL, function(_, images) merge(images) end, "merge the selected frames into one clean HDR DNG")
  dt.register_event("burstfuse", "shortcut", function() merge(dt.gui.action_images) end, LABEL)
end
