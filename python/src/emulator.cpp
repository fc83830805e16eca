// PTX modules, and tallies of their launches. attnlab/_emulator.py makes the rest of the front.
#include "python/src/emulator.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/shared_ptr.h>

#include "core/support/error.h"
#include "emulator/device/device.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"

namespace attnlab::python {
namespace {

using Triple = std::array<std::uint32_t, 3>;

emulator::Dim3 to_extent(const Triple& given) { return {given[0], given[1], given[2]}; }

/// Each has a device of its own, since all the memory that its launches share is the host's.
struct PtxModule {
  PtxModule(const nb::bytes& ptx, int architecture, bool of_triton)
      : device({.architecture = architecture}),
        loaded(device.load({ptx.c_str(), ptx.size()})),
        is_tritons(of_triton) {}

  emulator::Device device;
  std::unique_ptr<emulator::LoadedModule> loaded;
  bool is_tritons;
};

class Tally {
 public:
  void add(const std::shared_ptr<PtxModule>& module, emulator::Kernel& kernel,
           const Counters& counted) {
    auto& [owner, reach] = reaches_[&kernel];
    owner = module;
    reach.add(kernel.reach);
    accumulate(counters, counted);
  }

  CodeCoverage coverage() const {
    emulator::Coverage all;
    for (const auto& [kernel, entry] : reaches_) {
      if (!entry.second.empty()) entry.second.add_to(all, kernel->program());
    }
    CodeCoverage coverage{all.counts};
    for (const auto& [place, reached] : all.lines)
      coverage.add_line(place.first, place.second, reached);
    return coverage;
  }

  Counters counters{.size = sizeof counters};

 private:
  std::map<emulator::Kernel*, std::pair<std::shared_ptr<PtxModule>, emulator::Reach>> reaches_;
};

/// What the arguments leave open comes from the environment.
emulator::Configuration configure(std::optional<int> architecture, std::optional<int> processors,
                                  std::optional<std::uint64_t> seed,
                                  std::optional<std::uint32_t> threads,
                                  const std::vector<std::string>& waivers) {
  emulator::Configuration given = emulator::configuration_from_environment();
  given.architecture = architecture.value_or(given.architecture.value_or(80));
  if (processors) given.processors = processors;
  given.settings.seed = seed.value_or(given.settings.seed);
  given.settings.threads = threads.value_or(given.settings.threads);
  const char* option = "arch";
  try {
    emulator::card_for(*given.architecture);
    option = "allow";
    for (const std::string& word : waivers) emulator::add_waiver(given.settings.waivers, word);
  } catch (const std::invalid_argument& error) {
    throw BadInput("{} {}", option, error.what());
  }
  return given;
}

nb::dict card_of(const emulator::Configuration& configuration) {
  const emulator::Card card = emulator::Device(configuration).card();
  nb::dict fields;
  fields["arch"] = card.architecture;
  fields["multiprocessors"] = card.processors;
  fields["threads_per_multiprocessor"] = card.threads_per_processor;
  fields["shared_per_multiprocessor"] = card.shared_per_processor;
  fields["shared_per_block"] = card.shared_with_opt_in();
  fields["l2_bytes"] = card.l2_bytes;
  fields["memory_bytes"] = emulator::Card::memory_bytes;
  return fields;
}

/// Returns the faults, each as its kind, kernel, block, thread, source and detail.
nb::list launch(const std::shared_ptr<PtxModule>& module, const std::string& name,
                const std::array<Triple, 3>& shape, int shared_bytes,
                const std::vector<nb::bytes>& values, const emulator::Configuration& configuration,
                int processors, const std::vector<Tally*>& tallies) {
  emulator::Device& device = module->device;
  device.configuration() = configuration;
  device.configuration().processors = processors;
  device.configuration().settings.repeats_work = module->is_tritons;
  device.configuration().settings.poll = check_signals;
  emulator::Kernel& kernel = module->loaded->kernel(name);
  kernel.opt_in_to_shared(device.card(), shared_bytes);
  kernel.max_cluster_blocks = 16;
  kernel.reach = emulator::Reach();

  std::vector<std::byte> arguments(kernel.program().parameter_bytes());
  for (size_t index = 0; index < values.size(); ++index) {
    const emulator::Extent place = kernel.program().parameters.at(index);
    emulator::require(values[index].size() == place.size, "an argument has the wrong size");
    std::copy_n(static_cast<const std::byte*>(values[index].data()), place.size,
                arguments.data() + place.offset);
  }
  nb::list faults;
  try {
    device.launch(kernel,
                  {to_extent(shape[0]), to_extent(shape[1]),
                   static_cast<std::uint64_t>(shared_bytes), to_extent(shape[2])},
                  arguments);
  } catch (const emulator::Fault& fault) {
    for (const emulator::FaultReport& each : fault.reports()) {
      faults.append(nb::make_tuple(std::string(to_string(each.kind)), each.kernel,
                                   to_string(each.block), to_string(each.thread),
                                   to_str(each.source), to_str(each.detail)));
    }
  }
  const Counters counted = device.take_counters();
  for (Tally* tally : tallies) tally->add(module, kernel, counted);
  return faults;
}

/// Axis 0 is the innermost, and the strides are in bytes, from axis 1 on.
nb::bytes encode_tensor_map(std::uint64_t address, std::uint8_t element_code,
                            const std::vector<std::uint64_t>& extents,
                            const std::vector<std::uint64_t>& strides,
                            const std::vector<std::uint32_t>& box, std::uint8_t swizzle_code,
                            std::uint8_t fill_code) {
  const size_t rank = extents.size();
  emulator::require(
      rank - 1 < emulator::TensorMap::max_rank && box.size() == rank && strides.size() == rank - 1,
      "the rank must be from 1 to 5");
  emulator::TensorMap map{.address = address,
                          .last_axis = static_cast<std::uint8_t>(rank - 1),
                          .element_code = element_code,
                          .swizzle_code = swizzle_code,
                          .fill_code = fill_code};
  std::ranges::copy(extents, map.extents.begin());
  std::ranges::copy(strides, map.strides.begin());
  std::ranges::copy(box, map.box.begin());
  map.validate();
  std::array<std::byte, 128> bytes{};
  std::memcpy(bytes.data(), &map, sizeof map);
  return nb::bytes(bytes.data(), bytes.size());
}

const char* kind_of(emulator::Type type) {
  if (emulator::float_types.has(type)) return "float";
  return emulator::integer_types.has(type) ? "integer" : "bits";
}

void bind_module(nb::module_& module) {
  using Axes = std::vector<std::pair<std::uint64_t, std::uint64_t>>;
  nb::class_<PtxModule>(module, "PtxModule")
      .def(nb::init<nb::bytes, int, bool>())
      .def("names",
           [](const PtxModule& self) {
             const std::vector<std::string_view> names = self.loaded->kernel_names();
             return std::vector<std::string>(names.begin(), names.end());
           })
      .def("parameters",
           [](PtxModule& self, const std::string& name) {
             nb::list all;
             for (const emulator::Variable& each : self.loaded->kernel(name).parameters())
               all.append(nb::make_tuple(each.size, kind_of(each.type)));
             return all;
           })
      .def("map_view",
           [](PtxModule& self, std::uintptr_t start, std::uint64_t element_bytes, const Axes& axes,
              std::string name, std::uint32_t misalignment) {
             // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only the number
             emulator::HostView view{reinterpret_cast<std::byte*>(start),
                                     element_bytes,
                                     {},
                                     std::move(name),
                                     misalignment};
             for (const auto& [extent, stride] : axes) view.axes.push_back({extent, stride});
             return self.device.map_view(std::move(view));
           })
      .def("unmap_view",
           [](PtxModule& self, std::uint64_t address) {
             self.device.release(emulator::MemoryKind::view, address);
           })
      .def("map_host",
           [](PtxModule& self, std::uintptr_t start, std::uint64_t size) {
             // NOLINTNEXTLINE(performance-no-int-to-ptr): likewise
             self.device.map_host(reinterpret_cast<void*>(start), size);
           })
      .def("unmap_host",
           [](PtxModule& self, std::uint64_t address) {
             self.device.release(emulator::MemoryKind::registered, address);
           })
      .def("launch", launch);
}

nb::dict counters_of(const Tally& tally) {
  nb::dict fields;
  for (const CounterField& row : counter_fields) fields[row.name] = tally.counters.*row.field;
  return fields;
}

nb::tuple coverage_fields(const Tally& tally) {
  const CodeCoverage coverage = tally.coverage();
  const attnlab_emulator_coverage& counts = coverage.counts;
  return nb::make_tuple(counts.instructions, counts.instructions_reached, counts.directions,
                        counts.directions_reached, coverage.unreached);
}

void translate_refusals(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const emulator::CodeError& error) {
  raise_own("Unsupported", error);
} catch (const emulator::Refusal& refusal) {
  if (refusal.cause == emulator::Refusal::not_emulated) return raise_own("Unsupported", refusal);
  PyErr_SetString(PyExc_ValueError, refusal.what());
}

}  // namespace

CodeCoverage coverage_of(nb::handle emulation) {
  return nb::cast<const Tally&>(emulation.attr("_tally")).coverage();
}

Counters take_counters_of(nb::handle emulation) {
  Counters& counters = nb::cast<Tally&>(emulation.attr("_tally")).counters;
  return std::exchange(counters, {.size = sizeof counters});
}

void bind_emulator(nb::module_& module) {
  nb::register_exception_translator(translate_refusals);
  nb::class_<emulator::Configuration>(module, "Configuration").def("card", card_of);
  module.def("configure", configure, nb::arg().none(), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg());
  nb::class_<Tally>(module, "Tally")
      .def(nb::init())
      .def("counters", counters_of)
      .def("coverage", coverage_fields);
  bind_module(module);
  module.def("encode_tensor_map", encode_tensor_map);
}

}  // namespace attnlab::python
