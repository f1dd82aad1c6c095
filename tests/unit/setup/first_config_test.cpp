#include "cli/setup/first_config.hpp"

#include "cli/setup/binding.hpp"
#include "tests/unit/setup/check_has.hpp"
#include "tests/unit/setup/made_up_host.hpp"

namespace braid::setup {
namespace {

using Names = std::vector<std::string>;

/// A management NIC, and two that are free.
struct GpuNode : MadeUpHost {
    GpuNode() {
        add_nic("eno1", {"0000:02:00.0", "5", realtek_nic, "r8169"}).default_route = true;
        add_nic("eth0", {"0000:04:00.0", "7"});
        add_nic("eth1", {"0000:04:00.1", "8"});
    }

    FirstConfig init(const Names& names = {}) const { return first_config(*this, inventory(), names); }

    Names devices(const Names& names = {}) const {
        Names all;
        for (const auto& port : init(names).ports) all.push_back(port.device);
        return all;
    }

    static std::string failure_of(const std::function<void()>& action) {
        try {
            action();
        } catch (const std::runtime_error& error) {
            return error.what();
        }
        return "";
    }
};

}  // namespace

TEST_CASE_METHOD(GpuNode, "init chooses the free NICs, and says why it left the others out") {
    add_interface("wlan0").ethernet = false;
    add_interface("cali1", "veth");
    const int bridge = add_interface("br0", "bridge").index;
    add_interface("usb0").master = bridge;
    add_interface("usb1").carrier = false;
    interface("eth1").enabled = interface("eth1").carrier = false;
    CHECK(devices() == Names{"eth0", "eth1"});
    for (const char* reason : {"has the default route", "is virtual", "is part of br0", "has no carrier"}) {
        CHECK_HAS(init().text, std::string{"left out: it "} + reason);
    }
}

TEST_CASE_METHOD(GpuNode,
                 "init takes the NIC with the default route if no other has a link, or if it is named") {
    CHECK(devices({"eth1", "eno1"}) == Names{"eth1", "eno1"});
    interface("eth0").carrier = interface("eth1").carrier = false;
    CHECK(devices() == Names{"eno1"});
    network.interfaces.clear();
    CHECK_HAS(failure_of([&] { init(); }), "found no wired NIC");
}

TEST_CASE_METHOD(GpuNode, "a fast NIC with several queues gets two lanes, unless af_packet would drive it") {
    Interface& nic = interface("eth0");
    nic.speed = Rate::gigabits(25);
    nic.queues = 8;
    CHECK(init({"eth0"}).ports[0].lanes == 1);
    CHECK(init({"04:00.0"}).ports[0].lanes == 2);
    nic.addresses = {{"10.1.0.1", 24}};
    CHECK(init({"eth0"}).ports[0].lanes == 2);
    SECTION("one queue") {
        nic.queues = 1;
    }
    SECTION("10G") {
        nic.speed = Rate::gigabits(10);
    }
    CHECK(init({"eth0"}).ports[0].lanes == 1);
}

TEST_CASE_METHOD(GpuNode, "a bound NIC keeps the address, MTU and lanes that its interface called for") {
    Interface& nic = interface("eth0");
    nic.addresses = {{"10.1.0.1", 24}};
    nic.mtu = 9702;
    nic.speed = Rate::gigabits(40);
    nic.queues = 8;
    carry_out(plan_bind(*this, inventory(), {"eth0"}, true));
    const config::Port expected{.device = "0000:04:00.0",
                                .driver = config::Driver::pci,
                                .address = Ipv4Address::parse("10.1.0.1"),
                                .prefix_length = 24,
                                .mtu = config::max_mtu,
                                .lanes = 2};
    CHECK(init().ports.back() == expected);
    CHECK(init({"eth0"}).ports.back() == expected);
}

TEST_CASE_METHOD(GpuNode, "init keeps within the daemon's lanes, and any interface's name survives") {
    Names names{"net_a", "null", "a\"b\\#", "007"};
    while (names.size() < 20) names.push_back("fast" + std::to_string(names.size()));
    for (const auto& name : names) {
        Interface& added = add_interface(name);
        added.addresses = {{"10.1.0.1", 24}};
        added.speed = Rate::gigabits(100);
        added.queues = 4;
    }
    CHECK(devices(names) == names);
    CHECK(config::lane_count(init(names).ports) == config::max_lanes);
    CHECK(init(names).ports[0].driver == config::Driver::udp);
}

TEST_CASE_METHOD(GpuNode, "init refuses a name that could not work") {
    add_interface("lo").ethernet = false;
    CHECK_HAS(failure_of([&] { init({"eth7"}); }), "there is no NIC \"eth7\"");
    CHECK_HAS(failure_of([&] { init({"lo"}); }), "lo is not wired Ethernet");
    CHECK_HAS(failure_of([&] { init({"eth0", "04:00.0"}); }), "is named twice");
    CHECK_HAS(failure_of([&] { init({"02:00.0"}); }), "has the default route");
}

TEST_CASE_METHOD(GpuNode, "a configuration replaces only a file, and only when asked to") {
    const std::string file = "/etc/braid/braid.yaml";
    save_config(*this, file, "first", false);
    CHECK_HAS(failure_of([&] { save_config(*this, file, "second", false); }), "exists: add --force");
    CHECK_HAS(failure_of([&] { save_config(*this, "/etc/braid", "second", true); }), "is not a file");
    CHECK(files().at(file) == "644 first");

    link("/etc/braid/link.yaml", "braid.yaml");
    save_config(*this, "/etc/braid/link.yaml", "third", true);
    CHECK(read(file) == "third");
    CHECK(list("/etc/braid") == Names{"braid.yaml", "link.yaml"});
}

}  // namespace braid::setup
