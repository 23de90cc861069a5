#include <gtest/gtest.h>

#include "base/error.h"
#include "dialect/dra/devices.h"
#include "manifest/yaml.h"

namespace muster::dialect::dra {
namespace {

// "true", "false", or the message of the failure.
std::string verdict(const std::string& expression) {
  const Slice slice = decodeSlice(manifest::parseYaml(R"(
spec:
  driver: gpu.nvidia.com
  nodeName: n1
  pool: {name: n1}
  devices:
    - name: gpu-0
      attributes:
        productName: {string: NVIDIA H100 80GB HBM3}
        index: {int: 3}
        healthy: {bool: true}
        driverVersion: {version: 550.54.15}
        resource.kubernetes.io/pcieRoot: {string: pci0000:00}
      capacity: {memory: {value: 80Gi}, lanes: {value: 1500m}}
)"));
  const std::string bound =
      "cel.bind(a, device.attributes['gpu.nvidia.com'], cel.bind(c, device.capacity[device.driver], ";
  try {
    return DeviceSelector({bound + expression + "))"}).matches(slice, slice.devices[0]) ? "true" : "false";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Cel, EvaluatesWhatSelectorsUse) {
  for (const std::string expression : {
           "device.driver == \"gpu.nvidia.com\" && a.healthy && a['index'] == 3",
           "device.attributes['resource.kubernetes.io'].pcieRoot.startsWith('pci')",
           "a.productName.lowerAscii().matches('^.*h100.*$') && a.productName.matches(r'\\d+GB')",
           "a.productName.contains('H100') && a.productName.endsWith('3') && size(a.productName) == 21",
           "c.memory.compareTo(quantity('40Gi')) >= 0 && c.memory == quantity('81920Mi')",
           "c.memory.isGreaterThan(quantity('80G')) && c.lanes.isLessThan(quantity('1.6'))",
           "quantity('100Ti').isLessThan(quantity('200Ti')) && c.memory.asInteger() / 1073741824 == 80",
           "a.driverVersion.isGreaterThan(semver('550.9.99')) && a.driverVersion.major() == 550",
           "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('1.0.0-rc').isLessThan(semver('1.0.0'))",
           "isSemver('1.2.3+build') && !isSemver('1.2') && !isSemver('01.2.3') && !isQuantity('1GB')",
           "a.index in [0, 1 + 2,] && 'index' in a && !('colour' in a) && has(a.index) && !has(a.colour)",
           "!has(device.attributes['other.example.com'].colour)",
           "a.?colour.orValue('none') == 'none' && a[?'index'].value() == 3 && !a.?colour.hasValue()",
           "a.index % 2 == 1 ? 2 + 3 * 4 == 14 : false",
           "10 - 2 - 3 == 5 && -a.index == -3 && 7 / 2 == 3 && 0x10 == 16 && 2.5 > 2 && 1e3 == 1000.0",
           "[1, 2].all(n, n < a.index) && a.exists(key, key == 'index') && [1, 2].exists_one(n, n > 1)",
           "[1, 2, 3].filter(n, n > 1).map(n, n * 2) == [4, 6] && [1] + [2] == [1, 2]",
           "int('3') == a.index && string(a.index) + '' == '''3''' && 'a\\'b'.size() == 3 // a comment\n",
           "a.colour == 'red' || a.healthy",
           "!(a.colour == 'red' && false) && a.index != '3'",
       }) {
    EXPECT_EQ(verdict(expression), "true") << expression;
    EXPECT_EQ(verdict("!(" + expression + ")"), "false") << expression;
  }
}

TEST(Cel, SaysWhatIsWrong) {
  const auto repeated = [](std::string_view text, int times) {
    std::string all;
    for (; times > 0; --times) all += text;
    return all;
  };
  for (const auto& [expression, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"a.productName.split(' ')[0] == 'x'", "function split() with 1 arguments is not supported"},
           {"{'a': 1}.a == 1", "is wrong or not supported"},
           {"sets.contains([1], [1])", "the name sets is not supported"},
           {"a.index == 3u", "is wrong or not supported"},
           {"a.index == 'x", "a string is not closed"},
           {"a.colour == 'red'", "no such key: colour"},
           {"a.colour == 'red' || false", "no such key: colour"},
           {"a.index", "expected bool, found int"},
           {"c.memory > quantity('1Gi')", "compareTo"},
           {"1 / (a.index - 3) == 0", "division by zero"},
           {"9223372036854775807 + a.index > 0", "overflow"},
           {"a.productName.matches('(')", "bad regular expression"},
           {repeated("(", 200) + "true" + repeated(")", 200), "nests more than 100 deep"},
           {repeated("!", 5000) + "true", "nests more than 100 deep"},
           {repeated("true || ", 2000) + "true", "longer than 10240 bytes"},
           {repeated("[1,2,3,4,5,6,7,8].all(n, ", 20) + "true" + repeated(")", 20), "costs more than"},
           {"cel.bind(s, 'abc', " + repeated("cel.bind(s, s + s, ", 60) + "s == ''" + repeated(")", 61),
            "costs more than"},
           {"cel.bind(v, semver('1.0.0-" + repeated("a.", 2000) + "a'), " + repeated("v == v && ", 50) + "true)",
            "costs more than"},
           {"cel.bind(s, [1], " + repeated("cel.bind(s, [s, s], ", 60) + "s == s" + repeated(")", 61),
            "costs more than"},
       }) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, message, verdict(expression));
  }
}

}  // namespace
}  // namespace muster::dialect::dra
