#include "emulator/machine/fault_log.h"

#include <algorithm>

namespace attnlab::emulator {

bool FaultLog::lies_at_waived_line(uint32_t pc) const {
  const Program& program = launch_.program;
  const auto is_named = [&](std::string_view path, uint32_t line) {
    return std::ranges::any_of(launch_.settings.waivers.lines, [&](const SourceLine& waived) {
      return waived.line == line && (path == waived.file || path.ends_with("/" + waived.file));
    });
  };
  const Origin& origin = program.origins[pc];
  for (std::optional at = origin.location; at; at = program.locations[*at].caller) {
    const auto file = program.files.find(program.locations[*at].file);
    if (file != program.files.end() && is_named(file->second, program.locations[*at].line))
      return true;
  }
  return is_named("PTX", origin.line);
}

bool FaultLog::is_waived(Site site) {
  return std::ranges::any_of(std::array{site.pc, site.other_pc}, [&](uint32_t pc) {
    const auto [known, is_new] = waived_.try_emplace(pc);
    return known->second = is_new ? lies_at_waived_line(pc) : known->second;
  });
}

bool FaultLog::is_first_at(Site site) {
  if (!sites_.insert(site).second) return false;
  const Program& program = launch_.program;
  return lines_.insert({site.kind, {program.source_of(site.pc), program.source_of(site.other_pc)}})
      .second;
}

void FaultLog::add(FaultReport report) {
  reports_.push_back(std::move(report));
  if (reports_.size() >= most_) throw_if_any();
}

void FaultLog::add_last(FaultReport report) {
  reports_.push_back(std::move(report));
  throw Fault(reports_);
}

bool FaultLog::has_only_updates() const {
  const auto is_global_race = [](const FaultReport& each) {
    return each.kind == FaultKind::global_race;
  };
  return !reports_.empty() && !has_other_races_ && std::ranges::all_of(reports_, is_global_race);
}

void FaultLog::throw_if_any() const {
  if (!reports_.empty()) throw Fault(reports_);
}

}  // namespace attnlab::emulator
