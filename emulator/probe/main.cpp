// Runs every instruction form on this program's device, and saves the results or compares them with
// those that its twin, on the other runtime, has saved.
#include <fmt/format.h>
#include <getopt.h>

#include <fstream>
#include <iostream>
#include <map>

#include "emulator/probe/comparison.h"
#include "emulator/probe/device.h"

namespace attnlab::probe {
namespace {

constexpr std::string_view usage =
    "usage: attnlab-probe-{gpu,emulator} --write FILE\n"
    "       attnlab-probe-{gpu,emulator} --compare FILE [-o X.csv]\n"
    "Exit status: 0 fine, 1 an instruction differs or fails, 2 bad usage or file, 3 no device.\n";

/// A line with the signature and one with the device, then for each form its name on a line and
/// its results in binary.
constexpr std::string_view signature = "attnlab-probe 1";
constexpr std::streamsize results_bytes = probe_threads * sizeof(Result);

void finish_writing(std::ostream& file, const std::string& path) {
  if (!file.flush()) throw std::invalid_argument("cannot write " + path);
}

void write_run(const Run& run, const std::string& path) {
  if (!run.fault.empty()) throw std::runtime_error(run.fault);
  std::ofstream file(path, std::ios::binary);
  file << signature << '\n' << run.device << '\n';
  for (size_t index = 0; index < run.results.size(); ++index) {
    if (run.results[index].empty()) continue;
    file << all_forms()[index].name << '\n';
    file.write(reinterpret_cast<const char*>(run.results[index].data()), results_bytes);
  }
  finish_writing(file, path);
}

Run read_run(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::invalid_argument("cannot read " + path);
  const auto read_line = [&] {
    std::array<char, 512> line{};
    file.getline(line.data(), line.size());
    return std::string(line.data());
  };
  bool valid = read_line() == signature;
  Run run{.device = read_line()};
  for (const Form& form : all_forms()) {
    Results& results = run.results.emplace_back();
    if (form.architecture > 80 && file.peek() == EOF) continue;
    results.resize(probe_threads);
    valid = valid && read_line() == form.name &&
            file.read(reinterpret_cast<char*>(results.data()), results_bytes);
  }
  if (!valid)
    throw std::invalid_argument(path + " is not a whole file from this version's --write");
  return run;
}

std::string describe_example(const Form& form, int thread, const Result& saved, const Result& own) {
  const Operands in = make_operands(form.inputs)[thread];
  return fmt::format("thread {}: operands {:x} {:x} {:x} {:x}; saved {:x}; here {:x}", thread, in.a,
                     in.b, in.c, in.e, fmt::join(saved, " "), fmt::join(own, " "));
}

int compare_runs(const Run& saved, const Run& own, std::ostream& csv) {
  csv << "instruction,status,threads,inexact,different,relative_tolerance,absolute_tolerance,saved_"
         "device,device,example\n";
  std::map<std::string, int> tally;
  for (size_t index = 0; index < own.results.size(); ++index) {
    const Form& form = all_forms()[index];
    const Results &expected = saved.results[index], &actual = own.results[index];
    const bool ran = !expected.empty() && !actual.empty();
    const Comparison found = ran ? compare(form, expected, actual) : Comparison{};
    const char* status = ran ? found.verdict() : "skipped";
    std::string example = ran ? ""
                              : fmt::format("needs sm_{}{} on both sides", form.architecture,
                                            form.is_hopper_only ? "a" : "");
    if (const std::optional<int> thread = found.example)
      example = describe_example(form, *thread, expected[*thread], actual[*thread]);
    csv << fmt::format("{},{},{},{},{},{:.3g},{:.3g},\"{}\",\"{}\",{}\n", form.name, status,
                       ran ? probe_threads : 0, found.inexact, found.different,
                       form.tolerance.relative, form.tolerance.absolute, saved.device, own.device,
                       example);
    ++tally[status];
  }
  std::cerr << fmt::format("{} exact, {} within tolerance, {} different, {} skipped\n",
                           tally["exact"], tally["within_tolerance"], tally["different"],
                           tally["skipped"]);
  if (!own.fault.empty()) throw std::runtime_error(own.fault);
  return tally["different"] == 0 ? 0 : 1;
}

int run_probe(int count, char** words) {
  constexpr option options[] = {{"write", required_argument, nullptr, 'w'},
                                {"compare", required_argument, nullptr, 'c'},
                                {"output", required_argument, nullptr, 'o'},
                                {"help", no_argument, nullptr, 'h'},
                                {}};
  std::map<int, std::string> given;
  for (int key = 0; (key = getopt_long(count, words, "ho:", options, nullptr)) != -1;)
    given[key] = optarg != nullptr ? optarg : "";
  if (given.contains('h')) {
    std::cout << usage;
    return 0;
  }
  if (optind == count && given.size() == 1 && given.contains('w')) {
    write_run(run_all_forms(), given['w']);
    return 0;
  }
  if (optind != count || !given.contains('c') || given.size() != 1 + given.count('o')) {
    std::cerr << usage;
    return 2;
  }
  const Run saved = read_run(given['c']), own = run_all_forms();
  if (!given.contains('o')) return compare_runs(saved, own, std::cout);
  std::ofstream file(given['o']);
  const int status = compare_runs(saved, own, file);
  finish_writing(file, given['o']);
  return status;
}

}  // namespace
}  // namespace attnlab::probe

int main(int count, char** words) {
  const auto fail = [](const char* prefix, const std::exception& error, int status) {
    std::cerr << "attnlab-probe: " << prefix << error.what() << '\n';
    return status;
  };
  try {
    return attnlab::probe::run_probe(count, words);
  } catch (const attnlab::probe::NoDevice& error) {
    return fail("no usable device: ", error, 3);
  } catch (const std::invalid_argument& error) {
    return fail("", error, 2);
  } catch (const std::exception& error) {
    return fail("", error, 1);
  }
}
